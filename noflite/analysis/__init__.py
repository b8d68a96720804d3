"""What is learned from held-out predictions, one question a file, and the analyst's page.

To answer a new question, write a function of a `HeldOut` in a new file. Then give `Assessment` a method that calls it,
and if `noflite fit` is to report it, give `Findings` a sentence.
"""
