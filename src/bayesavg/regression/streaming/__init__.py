"""The design of a linear fit from rows that come in chunks, in memory that does not grow with them.

`passes` drives; `levels` follows the factors, and `products` the columns' cross-products.
"""
