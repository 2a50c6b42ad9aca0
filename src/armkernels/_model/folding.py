"""Works out once, at load, what depends on weights alone."""

from .interpreter import Call, run
from .model import Model, frozen

_SMALL = 2**16  # elements


def fold_constants(model: Model) -> Model:
    """Turn the results of such nodes into constants, and drop the constants that are then unused."""
    constants, kept = dict(model.constants), []
    for node in model.nodes:
        names = [name for name in node.inputs if name]
        if all(name in constants for name in names) and (call := Call.of(node, model.opset)).operator.folds:
            values = {name: constants[name] for name in names}
            # A few bytes of shape can stand for a huge tensor, which is better not stored.
            most = max(_SMALL, sum(value.size for value in values.values()))
            run([call], values)
            results = {name: values[name] for name in node.outputs if name}
            if not names or all(result.size <= most for result in results.values()):
                constants.update({name: frozen(result) for name, result in results.items()})
                continue
        kept.append(node)
    used = {name for node in kept for name in node.inputs} | {output.name for output in model.outputs}
    return model._replace(
        nodes=tuple(kept), constants={name: value for name, value in constants.items() if name in used}
    )
