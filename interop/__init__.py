"""Stepwell behind the interfaces of other projects."""
