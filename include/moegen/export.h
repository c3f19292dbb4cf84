#ifndef MOEGEN_EXPORT_H
#define MOEGEN_EXPORT_H

/* Marks the public interface. Everything else in libmoegen is hidden. */
#define MOEGEN_EXPORT __attribute__((visibility("default")))

#endif
