_target_: forest.Forest
trees: 100
