unit_tests += files('test_probe_spec.c')
