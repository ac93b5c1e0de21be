"""What an operator does to the store: copy, recover, delete, re-encrypt and measure."""
