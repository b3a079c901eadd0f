"""Finding copies of a picture from its pixels.

`keypoints` describes each image, `index` proposes images with like keypoints, `alignment` lays one
over the other and compares them, `search` runs those steps, and `duplicates` keeps what they find.
"""
