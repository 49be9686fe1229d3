"""The one master process of a segment. Workers keep limiting without it."""
