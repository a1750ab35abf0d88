CFLAGS = -O2
CONFIGURE = true
OBJECTS = $(patsubst %.c,%.o,$(sort $(wildcard *.c)))

library.a: $(OBJECTS)
	$(AR) rcs $@ $^

$(OBJECTS): config.h

huge.o: CFLAGS += -wrapper ./note-pid

config.h:
	$(CONFIGURE)
	touch $@
