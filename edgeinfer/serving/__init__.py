"""The frame path: from a decoded request to its timed reply, whatever the transport."""
