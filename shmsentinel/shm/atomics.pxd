# Marks atomics.py as compiled. Its C side is intrinsics.pxd.
