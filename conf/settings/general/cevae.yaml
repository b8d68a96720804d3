standardize: true
steps: 4000
