batch_size: 256
