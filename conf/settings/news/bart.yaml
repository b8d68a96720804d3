components: 100
