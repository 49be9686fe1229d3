"""Steps the real code one shared access at a time.

Compiled modules inline their atomic operations. So these tests run in a subprocess that imports
every module from its source, where each access is a call into `shmsentinel.shm.atomics`.
"""
