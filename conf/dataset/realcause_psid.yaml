_target_: noflite.datasets.realcause_psid.RealCausePSID
