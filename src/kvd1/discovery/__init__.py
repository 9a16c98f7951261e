"""What is stored, where it belongs, and what moving it would cost."""
