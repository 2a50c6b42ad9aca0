"""What a race leaves out. Each module or package is one `python -m bench check`."""
