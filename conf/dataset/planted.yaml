_target_: noflite.datasets.planted.Planted
draw: 0 # another number plants other effects on other rows
