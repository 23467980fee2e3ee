// A CUPTI that passes on what a test's program gives it, and refuses the hardware counters, as it does to an
// ordinary user. With HELD set, another profiler has it, and with SLOW it waits for queued work.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
  kNoMore = 12,
  kNoPrivilege = 35,
  kHeld = 39,
  kDriverDomain = 1,
  kResourceDomain = 3,
  kContextCreated = 1
};
enum { kKinds = 128, kCalls = 2048, kRecordBytes = 256 };

typedef void (*Callback)(void*, int, int, const void*);
static Callback _Atomic subscriber;
static void* _Atomic subscriber_data;
static _Atomic int kind_enabled[kKinds], call_enabled[kCalls], all_calls_enabled;
static const char* call_names[kCalls];
static void (*request)(uint8_t**, size_t*, size_t*);
static void (*complete)(void*, uint32_t, uint8_t*, size_t, size_t);
static uint8_t* buffer;
static size_t buffer_size, buffer_used;
static pthread_mutex_t buffer_lock = PTHREAD_MUTEX_INITIALIZER;

_Atomic int times_finalized;

int cuptiGetVersion(int* version) { return (*version = 130000) == 0; }
int cuptiGetResultString(void) { return 1; }
int cuptiGetDeviceId(void) { return 0; }
int cuptiSetThreadIdType(void) { return 0; }
int cuptiActivityEnableLatencyTimestamps(void) { return 0; }
int cuptiActivityConfigureUnifiedMemoryCounter(void) { return 0; }
int cuptiActivitySetAttribute(void) { return 0; }
int cuptiActivityGetNumDroppedRecords(void) { return 0; }
int cuptiProfilerInitialize(void) { return kNoPrivilege; }
int cuptiGetContextId(void* context, uint32_t* id) { return (*id = 1) == 0 && context; }

int cuptiGetStreamIdEx(void* context, void* stream, uint8_t per_thread, uint32_t* id) {
  *id = (uint32_t)(uintptr_t)stream;
  return context && per_thread;
}

int cuptiGetTimestamp(uint64_t* time_ns) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  *time_ns = now.tv_sec * 1000000000ULL + now.tv_nsec;
  return 0;
}

int cuptiGetCallbackName(int domain, uint32_t id, const char** name) {
  *name = domain == kDriverDomain && id < kCalls ? call_names[id] : NULL;
  return *name == NULL;
}

int cuptiSubscribe(void** handle, Callback callback, void* data) {
  if (getenv("HELD") != NULL || subscriber != NULL) return kHeld;
  if (getenv("SLOW") != NULL) usleep(100000);
  subscriber_data = data;
  subscriber = callback;
  *handle = &subscriber;
  return 0;
}

int cuptiUnsubscribe(void) {
  subscriber = NULL;
  all_calls_enabled = 0;
  for (int id = 0; id < kCalls; ++id) call_enabled[id] = 0;
  return 0;
}

int cuptiFinalize(void) {
  ++times_finalized;
  return cuptiUnsubscribe();
}

int cuptiEnableCallback(int on, void* handle, int domain, uint32_t id) {
  if (domain == kDriverDomain) call_enabled[id] = on;
  return handle == NULL;
}

int cuptiEnableDomain(int on, void* handle, int domain) {
  if (domain == kDriverDomain) all_calls_enabled = on;
  return handle == NULL;
}

int cuptiActivityEnable(int kind) { return (kind_enabled[kind] = 1) == 0; }
int cuptiActivityDisable(int kind) { return kind_enabled[kind] = 0; }

int cuptiActivityRegisterCallbacks(typeof(request) on_request, typeof(complete) on_completion) {
  request = on_request;
  complete = on_completion;
  return 0;
}

static void hand_over(void) {
  if (buffer != NULL) complete(NULL, 0, buffer, buffer_size, buffer_used);
  buffer = NULL;
}

int cuptiActivityFlushAll(void) {
  pthread_mutex_lock(&buffer_lock);
  hand_over();
  pthread_mutex_unlock(&buffer_lock);
  return 0;
}

int cuptiActivityGetNextRecord(uint8_t* records, size_t used, uint8_t** record) {
  *record = *record == NULL ? records : *record + kRecordBytes;
  return *record < records + used ? 0 : kNoMore;
}

// The rest is for the test's program.

void name_driver_call(uint32_t id, const char* name) { call_names[id] = name; }

void report_driver_call(uint32_t id, const void* data) {
  const Callback callback = subscriber;
  if (callback != NULL && (all_calls_enabled || call_enabled[id]))
    callback(subscriber_data, kDriverDomain, id, data);
}

// It starts with its kind.
void report_activity(const void* record, size_t size) {
  pthread_mutex_lock(&buffer_lock);
  if (kind_enabled[*(const int*)record]) {
    size_t most = 0;
    if (buffer == NULL) buffer_used = 0, request(&buffer, &buffer_size, &most);
    memcpy(buffer + buffer_used, record, size);
    buffer_used += kRecordBytes;
    if (buffer_used + kRecordBytes > buffer_size) hand_over();
  }
  pthread_mutex_unlock(&buffer_lock);
}

void create_context(void) {
  const void* resource[4] = {0};
  if (subscriber != NULL) subscriber(subscriber_data, kResourceDomain, kContextCreated, resource);
}
