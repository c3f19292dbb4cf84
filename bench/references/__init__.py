"""What each kind of kernel must give, worked out in torch."""
