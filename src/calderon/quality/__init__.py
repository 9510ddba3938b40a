"""Is the data what it is said to be? Its order and sign, its electrodes and its reference.

`verification` runs the checks, and every number that they use is in `thresholds`.

1. Which convention does the file follow? `orders` lists the usual ones, and `hardware` adds cheap
   meters. `ranking` scores each by its `likeness` to an empty body, and `choice` picks one.
2. Do the data and its reference belong together? See `baseline`.
3. Is each frame sound? `changes` models what a body can do, `faults` and `jumps` explain the rest,
   and `frames` gives the findings. `repairs` then mends the frames as they are read.
4. `reference` picks one for a recording that has none, and `chest` tells a chest from a tank.

`diagnosis` and `inspection` give the same findings to `calderon inspect`.
"""
