// What the C and C++ tests share: assertions that stay on in every build, and the stand-ins' controls.
#ifndef CHECK_H
#define CHECK_H

#include <celerity_ze.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check_that((condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == CZE_OK)

static inline void check_that(const bool holds, const char* const text, const char* const file, const int line) {
	if(holds) return;
	fprintf(stderr, "%s:%d: FAILED: %s (last error: %s)\n", file, line, text, cze_last_error());
	_Exit(EXIT_FAILURE);
}

/// Finds a function of the emulator that the loader has opened. ISO C has no cast from an object to a function pointer.
static inline void find_in_emulator(const char* const name, void* const function) {
	void* const emulator = dlopen(getenv("ZE_ENABLE_ALT_DRIVERS"), RTLD_NOW);
	void* const symbol = dlsym(emulator, name);
	CHECK(emulator && symbol);
	memcpy(function, (const void*)&symbol, sizeof(symbol));
}

static inline void inject(const char* const faults) {
	bool (*function)(const char*) = NULL;
	find_in_emulator("zeEmulatorInject", (void*)&function);
	CHECK(function(faults));
}

static inline uint64_t count(const char* const name) {
	uint64_t (*function)(const char*) = NULL;
	find_in_emulator("zeEmulatorCount", (void*)&function);
	const uint64_t figure = function(name);
	CHECK(figure != UINT64_MAX);
	return figure;
}

/// Gives the simulated card an order, if the program runs on one.
static inline bool tell_card(const char* const order) {
	void* const symbol = dlsym(dlopen(NULL, RTLD_NOW), "simCardControl");
	void (*function)(const char*) = NULL;
	memcpy((void*)&function, (const void*)&symbol, sizeof(symbol));
	if(function) function(order);
	return function != NULL;
}

/// One of the simulated card's counts.
static inline uint64_t ask_card(const char* const question) {
	void* const symbol = dlsym(dlopen(NULL, RTLD_NOW), "simCardCount");
	uint64_t (*function)(const char*) = NULL;
	CHECK(symbol != NULL);
	memcpy((void*)&function, (const void*)&symbol, sizeof(symbol));
	return function(question);
}

/// Does the same on either stand-in, given the card's words for it and the emulator's.
static inline void tell_stand_in(const char* const order, const char* const faults) {
	if(!tell_card(order)) inject(faults);
}

static inline void release_devices(void) { tell_stand_in("release", "clear"); }

#endif
