"""
Stalls that are planted in real servers, to measure how often a bare `weft why` finds them.

A case is a function in one of the cases_*.py files. It starts services on a Stage, puts traffic on
them, records one stall, and returns the answers that are right. Those come from how the stall was
planted and from what the servers say of themselves, never from Weft.
"""
