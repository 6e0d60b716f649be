"""A certificate, and how it is shown: as text, as a notebook's card and as an auditor's page."""
