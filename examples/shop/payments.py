"""Stands in for a flaky upstream."""

import shmsentinel


@shmsentinel.guard("payments")
def charge(card: str) -> str:
    if card == "timeout":
        raise TimeoutError("the payment provider did not answer")
    return "paid"
