"""Re-run COVID-19 chest image classifiers on shared splits. The API is listed in __init__.pyi."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
