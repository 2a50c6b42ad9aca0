"""`run` puts this folder on PYTHONPATH, so that each Python that an application starts finds its module."""
