"""The networks that certify themselves. They plug into the core, which never imports them."""
