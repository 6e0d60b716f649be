"""What a fit leaves behind, and how it is scored on the bound rows."""
