"""Flip ambiguities: other layouts that the ranges allow, better ones and equally good ones.

Rigidity theory says where to look (Hendrickson, 1992): a part can fold if it hangs on the rest by
nodes that lie in one plane, or can take other poses if it has no link to spare.
"""
