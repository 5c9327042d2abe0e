"""From lines in index notation to array operations. Nothing here knows how a library spells them."""
