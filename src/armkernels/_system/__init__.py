"""What Linux says of this machine, corrected where boards are known to get it wrong.

Every function takes the root of the file system, so that tests can describe other machines.
"""

from .caches import Cache
from .cpu import Processor, core_kinds, processor
from .quota import cpu_quota

__all__ = ["Cache", "Processor", "core_kinds", "cpu_quota", "processor"]
