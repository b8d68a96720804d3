batch_size: 256
steps: 4000
