"""Step control: Levenberg-Marquardt damping, steered by a backtracking line search.

A step solves (H + damping diag H) step = -g. It is tried at each of STEP_LENGTHS until the cost
falls, and the damping follows from how much of it could be taken.

`refine.py` and `relax.py` each loop over this rule. The first calls a sparse factorization, which
only Python can. The second must be a kernel, as it runs for thousands of single nodes in turn.
"""

from localizer.base.jit import kernel

STEP_LENGTHS = (1.0, 0.4, 0.1, 0.01)
GOOD_LENGTH = STEP_LENGTHS[1]  # a step that could be taken this far was a sound one
_LEAST_DAMPING = 1e-4


@kernel
def next_damping(damping: float, length: float) -> float:
    if length < GOOD_LENGTH:
        return max(10.0 * damping, _LEAST_DAMPING)
    return damping / 10.0 if damping > 0.01 * _LEAST_DAMPING else 0.0
