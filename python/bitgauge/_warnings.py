"""What every observer says when its parameters rest on less than it was given."""

import warnings


def warn_of_gaps(unobserved: bool, non_finite: int) -> None:
    """Warns the caller of the function that calls this one."""
    if unobserved:
        # It starts as PyTorch's does, so that existing filters go on working.
        warnings.warn(
            "must run observer before calling calculate_qparams: where it has seen no finite value, "
            "the scale is 1 and the zero point 0",
            stacklevel=3,
        )
    if non_finite:
        warnings.warn(f"the observer skipped {non_finite} NaN or infinite values", stacklevel=3)
