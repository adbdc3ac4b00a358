#pragma once

#include <stdexcept>

namespace bitgauge {

/// The base of everything bitgauge throws. The message names the file or argument, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument has a value, shape or axis that the operation does not accept. Python sees ValueError.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// A tensor has an element type or device that the operation does not accept. Python sees TypeError.
class TypeError : public Error {
 public:
  using Error::Error;
};

}  // namespace bitgauge
