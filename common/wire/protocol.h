/*
 * The vocabulary of the wire, as docs/formats.md describes it. Numbers are for ever: add new ones,
 * and never reuse or change one. Specs, traces and artifacts are stored in these fields too.
 */
#pragma once

#include <stddef.h>

#define KC_PROTOCOL_VERSION 1

/* Raise it when clients come to need something of the daemon. Release 0.1.0 has level 0. */
#define KC_FEATURE_LEVEL 1

#define KC_SYSTEM_SOCKET "/run/kerncache/socket"
#define KC_SERVICE_USER "kerncache"
#define KC_SOCKET_NAME "socket"          /* of a private daemon, in its folder */
#define KC_CONFIG_NAME "kerncached.conf" /* likewise */

#define KC_MAX_SOURCE_BYTES ((size_t)64 << 20) /* a source, with its headers from memory */
#define KC_MAX_HEADER_BYTES ((size_t)64 << 20)
#define KC_MAX_REQUEST_BYTES ((size_t)80 << 20)
#define KC_REPAIR_PIN_MS UINT64_MAX /* stands for store.repair_pin */
#define KC_MAX_ARTIFACT_BYTES ((size_t)512 << 20)
#define KC_MAX_MESSAGE_BYTES ((size_t)640 << 20)
#define KC_MAX_CHUNK_BYTES ((size_t)128 << 10)
#define KC_MAX_OPTION_BYTES ((size_t)1 << 20)
#define KC_MAX_PTXAS_BYTES ((size_t)64 << 10) /* all options for ptxas together */
#define KC_MAX_FIELDS 500000                  /* in one message, spec or artifact */
#define KC_MAX_OPTIONS 16384
#define KC_MAX_NAMES 65536
#define KC_MAX_PROBES 100000 /* paths in a trace, and headers from memory */
#define KC_MAX_TRACE_BYTES ((size_t)32 << 20)
#define KC_MAX_TOOLKIT_FOLDERS 32

/* Of its memory limit, what a worker sets aside if it makes or uses a precompiled header. */
#define KC_PCH_HEAP_BYTES ((size_t)1 << 30)

/* Where a build finds its folders, wherever they really are. */
#define KC_FIXED_ROOT "/kerncache/"
#define KC_FIXED_TOOLKIT KC_FIXED_ROOT "toolkit-"  /* and the folder's number */
#define KC_FIXED_STANDARD KC_FIXED_ROOT "standard" /* stand-ins for <stdint.h> and such */
#define KC_FIXED_LIBRARY KC_FIXED_ROOT "nvrtc-library"
#define KC_FIXED_BUILTINS KC_FIXED_ROOT "nvrtc-builtins"

/*
 * An extension's trace starts with paths below this, whose text tells its compilers from others.
 * Each goes on with one of the system's folders. The second says that a compiler was not found.
 * A folder of the options that has a fixed name ends with the checksum of that name's real folder.
 */
#define KC_FIXED_COMPILERS KC_FIXED_ROOT "compilers"
#define KC_REAL_FOLDER_MARK '@'
#define KC_FIXED_UNFOUND_COMPILER KC_FIXED_COMPILERS "/unfound"

/* How the recipe of a compiler's command starts. */
#define KC_RECIPE_PREFIX "kerncache-recipe-"

/* Likewise for a Triton kernel. */
#define KC_TRITON_PREFIX "kerncache-triton-"

/* The reasons for a miss that a client tells apart. */
#define KC_REASON_NEW "it was not built before"
#define KC_REASON_FAILED "its last build failed"
#define KC_REASON_LEASED "another node has its lease"
#define KC_REASON_COMPILER "the toolchain changed: its compiler is another file"

/* A PUBLISHER that is no uid. The store has these numbers too. */
#define KC_PUBLISHER_DAEMON (-2L)  /* a daemon's own worker built it */
#define KC_PUBLISHER_UNKNOWN (-3L) /* release 0.1.0 wrote it */

enum kc_message_type {
    /* A client opens an exchange. Its own NVRTC, if any, is FILE FILE, VERSION and FOLDER... */
    KC_MSG_LOOKUP = 1,  /* SPEC, its NVRTC or [DRIVER], [BACKGROUND], [EXPLAIN], [NO_BUILD] */
    KC_MSG_PUBLISH = 2, /* SPEC, its NVRTC, PATH..., COST_MS, then ARTIFACT or CODE and TEXT */
    KC_MSG_STATS = 3,
    KC_MSG_LIST = 4,   /* [CURSOR] */
    KC_MSG_GC = 5,     /* [IDLE_MS] */
    KC_MSG_VERIFY = 6, /* [CURSOR] */
    KC_MSG_STOP = 7,
    KC_MSG_PS = 8, /* with LEVEL, the greeting */
    KC_MSG_HISTORY = 9,
    KC_MSG_UNCACHED = 15, /* BUILD_KIND, NAME, REASON: a build went past the cache */
    KC_MSG_KEEP = 16,     /* KEY..., [PIN_MS], [EXPLAIN]: pin, and see that the tier has them */
    KC_MSG_EXPORT = 17,   /* KEY... or EVERYTHING */
    KC_MSG_IMPORT = 18,
    KC_MSG_FIND = 20,   /* NAME: the entries and the last build of a name or a key's start */
    KC_MSG_REMOVE = 28, /* a selection, [FORCE]. A daemon that skipped these in GC would take all */
    KC_MSG_UNPIN = 29,  /* a selection, [FORCE]: remove them from the cluster tier */
    KC_MSG_CANCEL = 30, /* [JOB]..., [HOLDER], [PID] */
    KC_MSG_TIER = 31,   /* [EVERYTHING]: measure the cluster tier, or purge it */

    /* Within an exchange. */
    KC_MSG_MORE = 19,      /* send the next CHUNK of a bundle */
    KC_MSG_STAT = 32,      /* [CHECKSUM], PATH...: say what is there */
    KC_MSG_READ = 33,      /* PATH: send its bytes, then say what is there; or a search */
    KC_MSG_CHUNK = 34,     /* bare bytes */
    KC_MSG_FILES = 35,     /* FILE... in the order of the question, or their CHECKSUM */
    KC_MSG_WAIT = 36,      /* TEXT: the daemon is alive, and this is what takes time */
    KC_MSG_LEASE = 37,     /* INTERVAL_MS, MEMORY_BYTES, TIMEOUT_MS: build it yourself */
    KC_MSG_HEARTBEAT = 38, /* the client is alive, and at work on its lease or its answer */

    /* The daemon ends an exchange. After ERROR and RETRY it closes the connection. */
    KC_MSG_RESULT = 64, /* OUTCOME, KEY, DIGEST, TOOLCHAIN, COST_MS, FOLDER..., the artifact */
    KC_MSG_REPORT = 65, /* JSON, or to the greeting LEVEL */
    KC_MSG_ERROR = 66,  /* CODE, TEXT, FOLDER... */
    KC_MSG_RETRY = 67,  /* CODE, TEXT: a transient error, so ask again */

    /* Between a worker and whoever started it. A worker also sends ERROR and READ, the
     * latter with PCH if the file is in the trace of its precompiled header. */
    KC_MSG_PREFETCH = 39, /* SEARCH...: see prefetch.h. HEADER answers, with REACHED before each */
    KC_MSG_USED = 40,     /* bare bytes */
    KC_MSG_READY = 96,    /* VERSION, ARCH..., FILE FILE of the NVRTC that it loaded, [PCH] */
    KC_MSG_FORK = 97,     /* JOB, MEMORY_BYTES, [PCH_ROOM], a socket and [a PCH's memfd] */
    KC_MSG_DIED = 98,     /* JOB, CODE (a wait status), CPU_MS */
    KC_MSG_COMPILE = 99,  /* SPEC, FOLDER_COUNT, [PCH], [PREFETCH] */
    KC_MSG_HEADER = 100,  /* STATE, NUMBER, TEXT: the answer to READ */
    KC_MSG_BUILT = 101,   /* the artifact's fields, or the description of the PCH made */
};

enum kc_tag {
    /* A spec. All of it is in the key, and a field that is not understood refuses it. */
    KC_TAG_KIND = 1,
    KC_TAG_NAME = 2,
    KC_TAG_SOURCE = 3,
    KC_TAG_ARCH = 4,
    KC_TAG_OUTPUT = 5,
    KC_TAG_OPTION = 6,
    KC_TAG_EXPRESSION = 7,
    KC_TAG_HEADER_NAME = 8, /* followed by its text */
    KC_TAG_HEADER_TEXT = 9,
    KC_TAG_WORKING_FOLDER = 10, /* marks a program's own call; empty if it cannot matter */

    /* An artifact. */
    KC_TAG_PART_NAME = 32, /* followed by its bytes */
    KC_TAG_PART = 33,
    KC_TAG_LOG = 34,
    KC_TAG_LOWERED = 35, /* follows its EXPRESSION */

    /* A trace. */
    KC_TAG_PROBE = 48,

    /* Messages. A field that is not understood is skipped. */
    KC_TAG_SPEC = 64,
    KC_TAG_FILE = 65,
    KC_TAG_PATH = 66,
    KC_TAG_FOLDER = 67,
    KC_TAG_FOLDER_COUNT = 68,
    KC_TAG_DRIVER = 69,
    KC_TAG_BACKGROUND = 70,
    KC_TAG_ARTIFACT = 71,
    KC_TAG_COST_MS = 72,
    KC_TAG_CODE = 73, /* a KC_E* code, negated */
    KC_TAG_TEXT = 74,
    KC_TAG_OUTCOME = 75,
    KC_TAG_KEY = 76,
    KC_TAG_DIGEST = 77,
    KC_TAG_TOOLCHAIN = 78,
    KC_TAG_JSON = 79,
    KC_TAG_CURSOR = 80,
    KC_TAG_IDLE_MS = 81,
    KC_TAG_INTERVAL_MS = 82,
    KC_TAG_TIMEOUT_MS = 83,
    KC_TAG_MEMORY_BYTES = 84,
    KC_TAG_VERSION = 85, /* of CUDA, as is DRIVER: 1000 * major + 10 * minor */
    KC_TAG_JOB = 86,
    KC_TAG_STATE = 87,
    KC_TAG_NUMBER = 88,
    KC_TAG_EXPLAIN = 89,  /* build nothing: a miss is KC_ENOENT, with its reason */
    KC_TAG_CHECKSUM = 90, /* summed over FILE fields; empty in a question that accepts it */
    KC_TAG_COPY = 91,     /* in a lookup: the part "sha256" of code that the client has */
    KC_TAG_LEVEL = 92,    /* the sender's KC_FEATURE_LEVEL */
    KC_TAG_CPU_MS = 280,
    KC_TAG_NO_BUILD = 140,    /* as any lookup, but a miss is KC_ENOENT */
    KC_TAG_SPECULATIVE = 141, /* nobody has asked for it yet, so it gives way to other builds */
    KC_TAG_PREPARE = 142,     /* with EXPLAIN: only have its NVRTC hashed and loaded */
    KC_TAG_NO_WAIT = 143,     /* for another node's build: KC_EABORTED, with KC_REASON_LEASED */
    KC_TAG_NO_COMPILER = 144, /* the client lacks one, so files in system folders may be gone */

    /* A journal record (a file slip-HASH) has these, besides fields of a spec and of messages. */
    KC_TAG_SLIP_NVRTC = 200,
    KC_TAG_SLIP_VERBATIM = 201,
    KC_TAG_SLIP_RECIPE = 202,
    KC_TAG_SLIP_EXTENSION = 203,
    KC_TAG_SLIP_NVCC = 204,
    KC_TAG_SLIP_VARIABLE = 205,
    KC_TAG_SLIP_IN_PLACE = 206,
    KC_TAG_SLIP_MAY_FAIL = 207,
    KC_TAG_SLIP_MADE = 260,      /* a folder that the job made */
    KC_TAG_SLIP_TEMPORARY = 261, /* one of those, whose name is random */
    KC_TAG_SLIP_WORD = 360,      /* of a compiler command */
    KC_TAG_SLIP_INPUT = 361,     /* a binary file that the job wrote, and then its checksum */
    KC_TAG_SLIP_OUTPUT = 362,    /* a checksum */
    KC_TAG_SLIP_PACKAGES = 363,  /* an environment that the job made */
    KC_TAG_SLIP_COMPILER = 364,  /* its path, and then its checksum */
    KC_TAG_SLIP_FOLLOWS_GPU = 365,

    /* Asking ahead for headers. */
    KC_TAG_PREFETCH = 300, /* in COMPILE it allows that, and in READ it marks a search */
    KC_TAG_SEARCH = 301,   /* PREFETCH, PATH... */
    KC_TAG_REACHED = 302,  /* so many paths are answered: all as absent, but for the last */

    KC_TAG_PIN_MS = 160,
    KC_TAG_EVERYTHING = 161,
    KC_TAG_FETCHED = 162, /* in KEEP: so many of the first KEYs have just come from the tier */

    /* An entry's label (with DIGEST, COST_MS, TOOLCHAIN, NAME, ARCH) and header; a bundle's end. */
    KC_TAG_REQUEST_DIGEST = 176,
    KC_TAG_TRACE_DIGEST = 177,
    KC_TAG_OWNER = 178,
    KC_TAG_HOLDER = 179,
    KC_TAG_PACKED_TRACE = 180,
    KC_TAG_PACKED_DIGEST = 181,
    KC_TAG_PACKED_SIZE = 182,
    KC_TAG_BUNDLE_DIGEST = 183,
    KC_TAG_PUBLISHER = 320,

    /* A selection of entries: [IDLE_MS], [HOLDER] or [OWN], [PUBLISHER], [BUILD_KIND] and these. */
    KC_TAG_KEY_PREFIX = 321, /* in hex; any one of several will do */
    KC_TAG_OWN = 322,        /* the caller's alone, even if an administrator */
    KC_TAG_FORCE = 323,      /* pinned ones too */
    KC_TAG_PID = 324,

    /* Admission by memory. A LOOKUP asks for it with the first three. */
    KC_TAG_GUESS_BYTES = 340,
    KC_TAG_COMMAND_ID = 341, /* the same for commands that differ in their source alone */
    KC_TAG_SOURCE_ID = 342,
    KC_TAG_MEASURE = 343, /* in WAIT and LEASE: send the rest in one HEARTBEAT, or in each */
    KC_TAG_CGROUP = 344,
    KC_TAG_LIMIT_BYTES = 345,
    KC_TAG_FREE_BYTES = 346,
    KC_TAG_NESTED = 347,     /* the client runs inside another build */
    KC_TAG_USED_BYTES = 348, /* by the build's processes */
    KC_TAG_PEAK_BYTES = 349,
    KC_TAG_COMPLETE = 350, /* the command has succeeded */
    KC_TAG_ALONE = 351,    /* in a LOOKUP: it was killed for lack of memory, so it asks for all */
    KC_TAG_SHARES = 352, /* of memory, to overlap stages: wanted in a LOOKUP, granted in a LEASE */
    KC_TAG_CORES = 353,

    /* A precompiled header. None of this outlives the zygote. */
    KC_TAG_PCH = 224, /* INTEGERS, then PATH, STATE, NUMBER, FILE_SIZE of each file */
    KC_TAG_PCH_ROOM = 225,
    KC_TAG_FILE_SIZE = 226,
    KC_TAG_INTEGERS = 227,

    /* Saying what happened. */
    KC_TAG_BUILD_KIND = 240, /* a kind's name, in a LOOKUP, a PUBLISH, an UNCACHED or a label */
    KC_TAG_REASON = 241, /* for a build. Empty in a LOOKUP or PUBLISH whose RESULT is to have it */
    KC_TAG_EVENT = 242,
    KC_TAG_REAL_FOLDERS = 243, /* of a recipe: NAME and FOLDER pairs */
    KC_TAG_OUTLINE = 244,      /* on a label in a bundle. The rest are within one */
    KC_TAG_SOURCE_DIGEST = 245,
    KC_TAG_SOURCE_CHECKSUM = 246,
    KC_TAG_VARIABLE = 247,
    KC_TAG_CUT = 248,
    KC_TAG_IR_DIGEST = 249,
};
