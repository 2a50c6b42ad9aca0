"""What a race leaves out: memory, planning, small calls, import and threads."""
