"""Decides which run is worked on when: in this process, or on Temporal's workers."""
