unit_tests += files('test_ftrace.c')
