"""Reading a batch's samples against their fields."""
