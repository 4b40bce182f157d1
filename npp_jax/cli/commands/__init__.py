"""One module for each value of --task, which adapts the task's library function to files.

`registry` lists the tasks, and `base` defines the interface that their modules implement.
"""
