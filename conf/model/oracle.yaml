_target_: noflite.harness.oracle.Oracle
