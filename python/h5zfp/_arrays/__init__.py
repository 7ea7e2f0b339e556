"""The caller's arrays, on the host or a GPU: their types, their memory, and the selections that fill them."""
