mode: disabled
project: noflite
entity: null
group: null # by default the experiment's name, or else that of the folder `out`
timeout: 30 # seconds to wait for the service
