<?xml version="1.0" encoding="UTF-8"?>
<!-- Only resolves the jars of one release of Chronicle Queue, named by -Drelease=. The test runs javac itself. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>chronq</groupId>
  <artifactId>interop</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>net.openhft</groupId>
      <artifactId>chronicle-queue</artifactId>
      <version>${release}</version>
      <exclusions>
        <!-- It would report usage over the network. -->
        <exclusion>
          <groupId>net.openhft</groupId>
          <artifactId>chronicle-analytics</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
