hidden: 64
batch_size: 128
steps: 15000
