"""Contact sheets: samples as they are stored, beside what the transforms make of them."""
