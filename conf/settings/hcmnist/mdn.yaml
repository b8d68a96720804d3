hidden: 30
steps: 15000
