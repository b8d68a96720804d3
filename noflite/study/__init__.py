"""`noflite fit` and `noflite predict`: an analyst's table in, each row's effect distribution out."""
