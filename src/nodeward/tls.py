"""Trusts the certificates that kubectl and other Go programs trust."""

import ssl


def as_go_verifies(context: ssl.SSLContext) -> ssl.SSLContext:
    """Set a context's rules for a chain to Go's. The chain, its dates and the name are still checked.

    From 3.13 Python refuses an authority without key identifiers, as older EKS and MicroK8s have.
    Before 3.13 it refuses a chain that ends at an intermediate authority, though that is trusted.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
