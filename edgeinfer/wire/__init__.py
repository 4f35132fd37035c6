"""What client and server share: the generated messages, and how tensors and errors travel in them."""
