standardize: true
